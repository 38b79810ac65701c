// Starts the CUDA driver as a program would, and prints what it finds as lines of "gputally KEY VALUE".
// Each step is announced first, so that analyse/system/probe.c can say where a broken driver hung or crashed.
// It makes no context, and so takes no memory from anyone's GPU.
#include <dlfcn.h>
#include <stdio.h>

// CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

static void *driver;

// Looks a function up, and announces it as the next step. Each line begins with a line break, because the
// driver may have printed half a line.
#define FIND(variable, name)                                                                                 \
  do {                                                                                                       \
    *(void **)&(variable) = dlsym(driver, name);                                                             \
    printf("\ngputally step %s\n", name);                                                                    \
  } while (0)

static void list_devices(void) {
  int (*get_name)(char *name, int length, int device);
  int (*get_attribute)(int *value, int attribute, int device);
  int (*get_count)(int *count);
  FIND(get_name, "cuDeviceGetName");
  FIND(get_attribute, "cuDeviceGetAttribute");
  FIND(get_count, "cuDeviceGetCount");
  int count = 0;
  if (!get_count || get_count(&count)) return;
  for (int device = 0; device < count; device++) {
    char name[256] = "a GPU";
    int major = 0;
    int minor = 0;
    if (get_name) get_name(name, sizeof name - 1, device);
    if (get_attribute && !get_attribute(&major, CAPABILITY_MAJOR, device))
      get_attribute(&minor, CAPABILITY_MINOR, device);
    printf("\ngputally device %d %s\n", major * 10 + minor, name);
  }
}

static void start_driver(void) {
  printf("gputally step the loading of libcuda.so.1\n");
  driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver) {
    printf("\ngputally refusal %s\n", dlerror());
    return;
  }

  int (*get_version)(int *version);
  int version = 0;
  FIND(get_version, "cuDriverGetVersion");
  if (get_version && !get_version(&version)) printf("\ngputally release %d\n", version);

  int (*initialise)(unsigned flags);
  FIND(initialise, "cuInit");
  if (!initialise) {
    printf("gputally refusal it has no function cuInit\n");
    return;
  }
  int status = initialise(0);
  printf("\ngputally status %d\n", status);
  if (!status) list_devices();
  printf("\ngputally step its exit\n");
}

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0); // so that a crash loses no line
  start_driver();
  return ferror(stdout) != 0;
}
