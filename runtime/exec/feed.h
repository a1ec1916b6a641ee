// Where one input of a root comes from. A feed belongs to its program.
#ifndef GS_EXEC_FEED_H
#define GS_EXEC_FEED_H

#include "graph/graph.h"

typedef struct gs_feed {
  enum { GS_FEED_MISSING, GS_FEED_FILE, GS_FEED_GENERATED } source;
} gs_feed;

#endif
