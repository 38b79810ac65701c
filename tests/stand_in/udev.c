// A STAND-IN for libudev, so that the real cuFile takes files on a machine where udev does not run. It says
// that every block device is a plain ext4 disk. It is never installed.
#include <stddef.h>
#include <string.h>

static const struct property {
  const char *name, *value;
} properties[] = {
    {"ID_FS_USAGE", "filesystem"}, {"ID_FS_TYPE", "ext4"}, {"DEVNAME", "/dev/vda"}, {"DEVTYPE", "disk"}};
enum { PROPERTY_COUNT = sizeof properties / sizeof *properties };

#define RETURNS(name, value)                                                                                 \
  const void *name(void) { return value; }
RETURNS(udev_new, properties)
RETURNS(udev_unref, NULL)
RETURNS(udev_device_new_from_devnum, properties)
RETURNS(udev_device_new_from_syspath, NULL)
RETURNS(udev_device_new_from_subsystem_sysname, NULL)
RETURNS(udev_device_get_properties_list_entry, properties)
RETURNS(udev_device_get_sysname, "vda")
RETURNS(udev_device_get_subsystem, "block")
RETURNS(udev_device_get_parent, NULL)
RETURNS(udev_device_unref, NULL)
RETURNS(udev_enumerate_new, properties)
RETURNS(udev_enumerate_unref, NULL)
RETURNS(udev_enumerate_add_match_subsystem, NULL)
RETURNS(udev_enumerate_get_udev, properties)
RETURNS(udev_enumerate_add_match_property, NULL)
RETURNS(udev_enumerate_scan_devices, NULL)
RETURNS(udev_enumerate_get_list_entry, NULL)

const char *udev_device_get_sysattr_value(const void *device, const char *name) {
  return device && strstr(name, "block_size") ? "512" : NULL;
}

const struct property *udev_list_entry_get_next(const struct property *entry) {
  return entry + 1 < properties + PROPERTY_COUNT ? entry + 1 : NULL;
}

const struct property *udev_list_entry_get_by_name(const struct property *entry, const char *name) {
  while (entry && strcmp(entry->name, name) != 0) entry = udev_list_entry_get_next(entry);
  return entry;
}

const char *udev_list_entry_get_name(const struct property *entry) { return entry ? entry->name : NULL; }
const char *udev_list_entry_get_value(const struct property *entry) { return entry ? entry->value : NULL; }
