// The layout of the state file, as the steps by which it came to be. Its version is their number.
#ifndef GS_STORE_SCHEMA_H
#define GS_STORE_SCHEMA_H

typedef struct gs_schema {
  const char *const *steps;  // SQL; the one at N takes a file from version N to N + 1
  int version;
} gs_schema;

extern const gs_schema gs_state_schema;

#endif
