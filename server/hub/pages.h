// Which pages of a long list have changed since it was saved. Zero it to start.
#ifndef GS_HUB_PAGES_H
#define GS_HUB_PAGES_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

enum { GS_PAGE_ITEMS = 64 };

typedef struct gs_dirty_pages {
  size_t saved, unchanged;  // how many items were saved, and how many of the first are still the same
} gs_dirty_pages;

// The item has changed or gone. One that is added at the end needs no notice.
static inline void gs_dirty_pages_mark(gs_dirty_pages *pages, size_t index) {
  pages->unchanged = GS_MIN(pages->unchanged, index);
}

// False if the list is as it was saved. Otherwise gives the first page to save again, and takes that as done.
static inline bool gs_dirty_pages_take(gs_dirty_pages *pages, size_t count, size_t *out_first_page) {
  bool changed = pages->unchanged != count || pages->saved != count;
  *out_first_page = GS_MIN(pages->unchanged, count) / GS_PAGE_ITEMS;
  *pages = (gs_dirty_pages){count, count};
  return changed;
}

#endif
