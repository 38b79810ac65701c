// Under --api-errors all, hears from CUPTI of the CUDA runtime's failures that never reach the driver.
// Under --profile, starts its activity records.
#pragma once

// Subscribes, once, if the run asks for it. Call when the driver has started. Keeps errno.
void cupti_start(void);
