/*
 * What the other files here must know of a PostGIS type, and ask of PostGIS itself.  Its functions
 * are found in the catalog, so pmaccel links to none of them.
 */
#ifndef PMACCEL_POSTGIS_SPACE_H
#define PMACCEL_POSTGIS_SPACE_H

/* A geometry lies in the plane.  A geography lies on the unit sphere, in three dimensions. */
#define PLANE_AXES 2
#define SPHERE_AXES 3

typedef struct Space
{
	Oid type;
	int axes;

	/* Radii in the unit of distances, for one SRID.  Each is zero until PostGIS has been asked. */
	uint32 srid;
	double mean_radius;
	double least_radius;
} Space;

static inline bool
space_is_sphere(const Space *space)
{
	return space->axes == SPHERE_AXES;
}

/* PostGIS's function with this name and these arguments.  It is an error if there is none. */
extern Oid space_function(const Space *space, const char *name, const Oid *arguments, int count);

/* The box that GiST keeps for a value with finite vertices: the low and high of each axis. */
extern void space_compute_box(const Space *space, Datum value, float *box);

/* The radius of the sphere on which geography's <-> measures. */
extern double space_mean_radius(Space *space, uint32 srid);

/* No distance on the spheroid or the sphere is less than this times the angle that it spans. */
extern double space_least_radius(Space *space, uint32 srid);

/* Where a longitude and a latitude, in degrees and within their ranges, lie on the unit sphere. */
extern void unit_vector(const double *degrees, double *vector);

#endif
