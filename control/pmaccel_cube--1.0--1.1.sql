\echo Use "ALTER EXTENSION pmaccel_cube UPDATE" to load this file. \quit

-- No object changes.  All of pmaccel's extensions carry the same version number.
