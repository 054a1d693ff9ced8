/*
 * Coordinates in IEEE half precision.  Records keep them as they come; the builder, the verifier
 * and a search turn them into floats, which is exact, and then treat them as any others.
 */
#ifndef PMACCEL_SSTREE_HALVES_H
#define PMACCEL_SSTREE_HALVES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define HALF_SIGN 0x8000U
#define HALF_EXPONENT 0x7c00U

/* A float has so many more bits of fraction, and so many more in all. */
#define HALF_FRACTION_SHIFT 13
#define HALF_SIGN_SHIFT 16

/* Makes up for the difference between the two biases of the exponent. */
#define HALF_TO_FLOAT_FACTOR 0x1p112F

static inline bool
half_is_finite(uint16_t half)
{
	return (half & HALF_EXPONENT) != HALF_EXPONENT;
}

/* For a finite one. */
static inline float
half_to_float(uint16_t half)
{
	uint32_t bits = (half & HALF_SIGN) << HALF_SIGN_SHIFT | (half & ~HALF_SIGN)
																<< HALF_FRACTION_SHIFT;
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value * HALF_TO_FLOAT_FACTOR;
}

/* The inverse of half_to_float().  Any other float within range loses its last bits. */
static inline uint16_t
half_from_float(float value)
{
	uint32_t bits;

	value /= HALF_TO_FLOAT_FACTOR;
	memcpy(&bits, &value, sizeof(bits));
	return (uint16_t) ((bits >> HALF_SIGN_SHIFT & HALF_SIGN) |
					   (bits >> HALF_FRACTION_SHIFT & (HALF_SIGN - 1)));
}

static inline const float *
halves_to_floats(const void *halves, uint32_t dimensions, float *floats)
{
	for (uint32_t i = 0; i < dimensions; i++)
		floats[i] = half_to_float(((const uint16_t *) halves)[i]);
	return floats;
}

static inline const void *
halves_from_floats(const void *floats, uint32_t dimensions, uint16_t *halves)
{
	for (uint32_t i = 0; i < dimensions; i++)
		halves[i] = half_from_float(((const float *) floats)[i]);
	return halves;
}

#endif
