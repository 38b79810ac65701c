// Loads the kernel checker (src/device) under --kernels, and passes the driver's calls through it.
#pragma once

struct call;

// Sets the call's hook, if the checker could be loaded. Keeps errno.
void checker_attach(struct call *call);
