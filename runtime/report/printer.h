// Prints what a debugger reports, in the target's own process.
#ifndef GS_REPORT_PRINTER_H
#define GS_REPORT_PRINTER_H

#include "debug/event.h"
#include "report/show.h"

// It must not move while it is listening. Whoever holds the debugger uses it.
typedef struct gs_printer {
  gs_listener listener;
  gs_format format;
  bool has_server;  // whose clients are shown the work that they ask for
  gs_end end;       // but for its error
  uint64_t hits;    // those that count toward the exit status
  uint64_t last_id, unshown_hits, last_group;
} gs_printer;

void gs_printer_init(gs_printer *printer, gs_format format);

// Says how many hits people were not shown, if any.
void gs_printer_sum_up(const gs_printer *printer);

#endif
