/*
 * The background worker that starts the GPU worker, and replaces it when it dies or stalls.
 */
#ifndef PMACCEL_GPU_SUPERVISOR_H
#define PMACCEL_GPU_SUPERVISOR_H

extern void gpu_supervisor_register(void);

#endif
