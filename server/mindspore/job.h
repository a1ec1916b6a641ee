// Stands in for one MindSpore job: a target to the server, and a debugger to the job.
#ifndef GS_MINDSPORE_JOB_H
#define GS_MINDSPORE_JOB_H

#include "mindspore/target.h"

// The job's connection. Its calls come as messages, and all but WaitCMD have been answered.
typedef struct gs_ms_line {
  gs_ms_mailbox mailbox;
  void (*reply)(struct gs_ms_line *line, const gs_ms_pb_reply *reply);  // to the WaitCMD that is open
  // As gs_link_open_target, with a server that the line knows.
  gs_status (*attach)(struct gs_ms_line *line, gs_link_options options, const gs_link_target *table,
                      gs_link **out_link, gs_error *err);
} gs_ms_line;

// Returns when the job has finished, or the mailbox is closed and empty.
void gs_ms_job_serve(gs_ms_line *line);

#endif
