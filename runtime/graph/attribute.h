// Reading a node's attributes. Results are borrowed from the graph. Any thread may call these.
#ifndef GS_GRAPH_ATTRIBUTE_H
#define GS_GRAPH_ATTRIBUTE_H

#include "graph/graph.h"

// NULL if the node has none of that name and type.
const gs_attribute *gs_attribute_find(const gs_node *node, const char *name, gs_attribute_type type);

int64_t gs_attribute_int(const gs_node *node, const char *name, int64_t otherwise);
float gs_attribute_float(const gs_node *node, const char *name, float otherwise);
const char *gs_attribute_string(const gs_node *node, const char *name, const char *otherwise);

// For people to read; a long value is cut.
typedef struct gs_attribute_text {
  char text[256];
} gs_attribute_text;
gs_attribute_text gs_attribute_format(const gs_attribute *attribute);

#endif
