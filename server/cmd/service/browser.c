#include "cmd/service/browser.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/terminal.h"

#define SUFFIX ".html"

// In a session of its own, so that Ctrl+C here does not close the browser.
static void launch(char *file) {
  char *chosen = getenv("BROWSER"), *arguments[] = {chosen && *chosen ? chosen : "xdg-open", file, NULL};
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  pid_t child;
  if (posix_spawnp(&child, arguments[0], &actions, &attributes, arguments, environ))
    gs_note(GS_FAINT, "note", "cannot start %s; open the address above in a browser", arguments[0]);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
}

void gs_browser_open(const char *url, gs_path *out_file) {
  const char *folder = getenv("TMPDIR");
  snprintf(out_file->text, PATH_MAX, "%s/graphstep-XXXXXX" SUFFIX,
           folder && *folder == '/' ? folder : "/tmp");
  int fd = mkostemps(out_file->text, strlen(SUFFIX), O_CLOEXEC);  // with mode 0600
  if (fd >= 0 &&
      dprintf(fd,
              "<!doctype html><title>graphstep</title><meta http-equiv=\"refresh\" content=\"0; url=%s\">"
              "<a href=\"%s\">Open graphstep</a>\n",
              url, url) > 0)
    launch(out_file->text);
  else
    gs_note(GS_FAINT, "note", "cannot write %s: %s; open the address above in a browser", out_file->text,
            strerror(errno));
  if (fd >= 0)
    close(fd);
  else
    *out_file->text = '\0';
}
