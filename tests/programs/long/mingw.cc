// A Windows program with threads, both kinds of exception, floating point and a window.
#include <windows.h>

#include <cmath>
#include <cstdio>
#include <stdexcept>

namespace {

thread_local int own = 0;
CRITICAL_SECTION section;
long long total = 0;

DWORD WINAPI add_up(void* argument) {
  own = *static_cast<int*>(argument);
  for (int i = 0; i < 1000; ++i) {
    try {
      if (i % 100 == 0) throw std::range_error("a hundred");
    } catch (const std::exception&) {
      ++own;
    }
    EnterCriticalSection(&section);
    total += own;
    LeaveCriticalSection(&section);
  }
  return own;
}

LONG WINAPI open_page(EXCEPTION_POINTERS* pointers) {
  const EXCEPTION_RECORD& record = *pointers->ExceptionRecord;
  if (record.ExceptionCode != EXCEPTION_ACCESS_VIOLATION) return EXCEPTION_CONTINUE_SEARCH;
  std::printf("a fault, writing: %d\n", static_cast<int>(record.ExceptionInformation[0]));
  DWORD old = 0;
  VirtualProtect(reinterpret_cast<void*>(record.ExceptionInformation[1]), 1, PAGE_READWRITE, &old);
  return EXCEPTION_CONTINUE_EXECUTION;
}

// It stays until a line arrives.
void show_window() {
  WNDCLASSA kind = {};
  kind.lpfnWndProc = DefWindowProcA;
  kind.hbrBackground = CreateSolidBrush(RGB(0x12, 0x34, 0x56));
  kind.lpszClassName = "plain";
  RegisterClassA(&kind);
  UpdateWindow(
      CreateWindowA("plain", "", WS_POPUP | WS_VISIBLE, 10, 20, 120, 50, nullptr, nullptr, nullptr, nullptr));
  std::puts("shown");
  std::fflush(stdout);
  CreateThread(
      nullptr, 0, [](void*) WINAPI -> DWORD { ExitProcess(std::getchar() == EOF); }, nullptr, 0, nullptr);
  for (MSG message; GetMessageA(&message, nullptr, 0, 0);) DispatchMessageA(&message);
}

}  // namespace

int main(int count, char**) {
  InitializeCriticalSection(&section);
  int starts[] = {1, 2, 3, 4};
  HANDLE threads[4];
  for (int i = 0; i < 4; ++i) threads[i] = CreateThread(nullptr, 0, add_up, &starts[i], 0, nullptr);
  WaitForMultipleObjects(4, threads, TRUE, INFINITE);
  std::printf("%d-bit, total %lld\n", static_cast<int>(8 * sizeof(void*)), total);

  AddVectoredExceptionHandler(1, open_page);
  auto* page = static_cast<volatile double*>(VirtualAlloc(nullptr, 4096, MEM_COMMIT, PAGE_NOACCESS));
  double sum = 0;
  for (int i = count; i < 10000; ++i) sum += std::sin(i) / std::sqrt(i);
  *page = sum;
  std::printf("%.17g %.17g\n", *page, std::pow(*page, 7.5));
  show_window();
}
