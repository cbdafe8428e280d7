/* Preloaded, it makes every look at a path below "hung mount" wait for ever, as a dead network mount does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int statx(int dir, const char *restrict path, int flags, unsigned mask, struct statx *restrict found) {
  /* Rust asks whether the call exists by passing no path. */
  const char *volatile given = path;
  if (given && strstr(given, "hung mount")) {
    close(creat(getenv("HUNG_SIGNAL"), 0600));
    for (;;) pause();
  }
  typeof(statx) *real = dlsym(RTLD_NEXT, "statx");
  return real(dir, path, flags, mask, found);
}
