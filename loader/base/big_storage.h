// Where the loader's large arrays lie. The linker sorts these sections by name, after all small variables:
//
//   small variables | spare arrays | the main thread's guard page and memory | first heap
//
// Linux fills a whole transparent huge page at a touch, if it lies within one mapping. The guard page divides
// the mapping, and what lies above it is under 2 MiB. So a launch, which leaves the spare arrays alone, gets
// none.
#pragma once

#define TRANSOM_SPARE_STORAGE [[gnu::section(".bss.z1")]]
#define TRANSOM_MAIN_THREAD_STORAGE [[gnu::section(".bss.z2")]]
#define TRANSOM_FIRST_HEAP_STORAGE [[gnu::section(".bss.z3")]]
