// Guest test cases. They check themselves, and run on a real x86-64 kernel too, which checks the tests. Most
// are also built for i386.
//
//   PROGRAM           runs every case, each in a child
//   PROGRAM NAME...   runs one
//   PROGRAM --list    names them
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

struct Case {
  const char* name;
  void (*run)(void);
  long is_role;
};

#define ENTRY(name, is_role)                                                                   \
  static void name(void);                                                                      \
  static const struct Case name##_entry                                                        \
      __attribute__((used, section("cases"), aligned(sizeof(long)))) = {#name, name, is_role}; \
  static void name(void)

// A case runs in an empty working directory of its own.
#define CASE(name) ENTRY(name, 0)
// A role is the part that a case's child plays after execve.
#define ROLE(name) ENTRY(name, 1)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define CHECK_FAILS(call, error) CHECK((long)(call) == -1 && errno == (error))

#ifdef __x86_64__
#define BY_WIDTH(for_x86_64, for_i386) for_x86_64
#else
#define BY_WIDTH(for_x86_64, for_i386) for_i386
#endif

#define BAD_POINTER ((void*)8)
enum { kPage = 4096, kLargestHostPage = 65536 };

extern char** arguments;
extern char program[];  // an absolute path

__attribute__((noreturn)) void fail(const char* file, int line, const char* condition);

// The wait status of a child that runs `body`.
int status_of(void (*body)(void));
int wait_for(pid_t child);
void put_file(const char* path, const void* bytes, size_t size, mode_t mode);
// A NUL-terminated copy of the file.
char* get_file(const char* path, size_t* size);
void* map_pages(size_t count, int protection);
// The boundary between two regions of kLargestHostPage bytes. Only between host pages does a change of
// protection fault.
char* map_edge(int below, int above);
// For a case that needs a newer one.
int kernel_is_before(int major, int minor);
