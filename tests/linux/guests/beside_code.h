// Data in a writable page whose code has run.
#pragma once

#include <sys/mman.h>

#include "tests/linux/guests/cases.h"

static inline void run_code_in(char* page) {
  const char kReturn = (char)0xc3;
  if (*page != kReturn) *(volatile char*)page = kReturn;
  CHECK(mprotect(page, kPage, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  ((void (*)(void))page)();
}

// Half a page of zeros.
static inline void* beside_code(void) {
  char* page = map_pages(1, PROT_READ | PROT_WRITE);
  run_code_in(page);
  return page + kPage / 2;
}
