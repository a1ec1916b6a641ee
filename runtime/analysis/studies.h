// The runtime's studies of a program, as a link offers them to clients.
#ifndef GS_ANALYSIS_STUDIES_H
#define GS_ANALYSIS_STUDIES_H

#include "analysis/diff/diff.h"
#include "link/studies.h"

// They borrow the reference. Without one, there is no "diff".
gs_studies gs_runtime_studies(const gs_reference *reference);

#endif
