// Stands in for the kernel of an Arm machine, which cannot run an x86-64 program by itself. The note that it
// leaves beside itself is found even if the caller ignores the status and the output.
#include <cstdio>
#include <string>

int main(int argc, char** argv) {
  const char* program = argv[argc > 1 ? 1 : 0];
  std::fprintf(stderr, "the x86-64 program %s reached the kernel untranslated\n", program);
  if (std::FILE* log = std::fopen((std::string(argv[0]) + ".log").c_str(), "a")) {
    std::fprintf(log, "%s\n", program);
    std::fclose(log);
  }
  return 126;
}
