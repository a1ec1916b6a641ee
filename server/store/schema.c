#include "store/schema.h"

#include "base/status.h"

// A step that has been released never changes. One that rewrites bodies sets `sum = checksum(body)` too.
static const char *const steps[] = {
    "CREATE TABLE records ("
    "  owner INTEGER NOT NULL,"   // 0 for the server, or else a target
    "  sort INTEGER NOT NULL,"    // as in hub/persistence.h
    "  number INTEGER NOT NULL,"  //
    "  sum INTEGER NOT NULL,"     // SQLite itself does not notice a damaged blob
    "  body BLOB NOT NULL,"       // a protobuf message
    "  UNIQUE (owner, sort, number))",

    // Watches, breakpoints and targets get an owner, as field 16: those so far are of the server's own token.
    "UPDATE records SET body = CAST(body || x'820105' || 'admin' AS BLOB) WHERE sort IN (2, 3, 10);"
    "UPDATE records SET sum = checksum(body) WHERE sort IN (2, 3, 10)",
};

const gs_schema gs_state_schema = {steps, GS_COUNT(steps)};
