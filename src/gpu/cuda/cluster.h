/*
 * Puts points in an order in which neighbours are near each other, by k-means on the device.
 */
#ifndef PMACCEL_GPU_CLUSTER_H
#define PMACCEL_GPU_CLUSTER_H

#include "gpu/cuda/device.h"

/* The numbers of the points, cluster by cluster. */
DeviceArray<uint32_t> cluster_order(const Points &points);

/* Copies of the points that the first numbers of an order name. */
PointSet gather_points(const Points &points, const DeviceArray<uint32_t> &order, uint32_t count);

#endif
