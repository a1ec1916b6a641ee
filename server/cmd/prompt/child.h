// This executable, run again as a child that the caller's Ctrl+C reaches. The prompt runs each command so,
// and is then never left with half of one.
#ifndef GS_CMD_PROMPT_CHILD_H
#define GS_CMD_PROMPT_CHILD_H

#include <sys/types.h>

#include "cmd/command.h"
#include "cmd/prompt/words.h"

// The child gets those of the parent's flags that its command has too; its own come later, and so count.
// It writes to the descriptor `output`. The caller waits for it.
gs_status gs_child_start(const gs_invocation *parent, const gs_words *words, int output, pid_t *out_child,
                         gs_error *err);

// Gives its exit status, as a shell would.
int gs_child_wait(pid_t child);

// NULL if the words name none, or ask for its help.
const gs_command *gs_child_command(const gs_words *words, gs_arena *arena);

#endif
