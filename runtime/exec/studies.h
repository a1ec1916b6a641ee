// The runtime's studies of a program, as a link offers them to clients.
#ifndef GS_EXEC_STUDIES_H
#define GS_EXEC_STUDIES_H

#include "link/studies.h"

gs_studies gs_runtime_studies(void);

#endif
