// One of many small libraries, each with a function of its own NAME that calls the C library.
#include <stdio.h>

#ifndef NAME
#define NAME length
#endif

int NAME(int number) {
  char text[16];
  return snprintf(text, sizeof text, "%d", number);
}
