// The size of huge pages, which is the host's: its default is 2 MiB only with 4 KiB pages. These need no /proc.
#pragma once

#include <cstdint>

namespace transom::memory {

// Whether a mapping of huge pages could start here.
bool suits_huge_pages(uint64_t address);

// Each gives 0 if the pages are not huge, or if the kernel will refuse to map them.
uint64_t huge_page_size_of_flags(int mmap_flags);
uint64_t huge_page_size_of_file(int fd);
uint64_t huge_page_size_of_segment(int id);

}  // namespace transom::memory
