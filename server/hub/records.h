// The hub's state as records, and back. persistence.h lists the kinds. Restoring what was collected gives the
// same hub, except that the targets that were live are lost.
#ifndef GS_HUB_RECORDS_H
#define GS_HUB_RECORDS_H

#include "hub/state.h"

// Puts all that has changed into the batch.
void gs_records_collect(gs_hub *hub);
void gs_records_erase_target(gs_target *target);
gs_status gs_records_restore(gs_hub *hub, gs_database *database, gs_error *err);

#endif
