// Loads, runs and unloads each library that its arguments name. "deep" makes the later ones RTLD_DEEPBIND.
#include <assert.h>
#include <dlfcn.h>
#include <string.h>

int main(int argc, char **argv) {
  int flags = RTLD_NOW | RTLD_LOCAL;
  dlopen("libgomp.so.1", flags); // it cannot be unloaded safely
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "deep")) {
      flags |= RTLD_DEEPBIND;
      continue;
    }
    void *plugin = dlopen(argv[i], flags);
    assert(plugin);
    ((void (*)(void))dlsym(plugin, "run"))();
    dlclose(plugin);
  }
}
