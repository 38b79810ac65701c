#include "format/private_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Some file systems give a user's files another owner: NFS does so for root, and sshfs for everyone.
static bool our_files_get_owner(int folder, uid_t owner) {
  char name[32];
  snprintf(name, sizeof name, ".owner-%ld", syscall(SYS_gettid));
  int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  struct stat status;
  bool same = !fstat(file, &status) && status.st_uid == owner;
  close(file);
  unlinkat(folder, name, 0);
  return same;
}

int private_folder_open(const char *path) {
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return -1;
  struct stat status;
  if (!fstat(folder, &status) && (status.st_uid == geteuid() || our_files_get_owner(folder, status.st_uid)))
    return folder;
  close(folder);
  errno = EPERM;
  return -1;
}

int private_folder_make(const char *path) {
  mkdir(path, 0700);
  int folder = private_folder_open(path);
  if (folder < 0) return -1;
  struct stat status;
  if (!fstat(folder, &status) && !(status.st_mode & (S_IWGRP | S_IWOTH))) return folder;
  close(folder);
  errno = EPERM;
  return -1;
}
