// Folders that others could have replaced, since their names are known and they lie in shared ones.
#pragma once

// A descriptor of the folder, if it is this user's own and no link. Otherwise -1, with errno set.
// It makes system calls only.
int private_folder_open(const char *path);
// The same for a folder that is made if it is missing, and that no one else may be able to write to.
int private_folder_make(const char *path);
