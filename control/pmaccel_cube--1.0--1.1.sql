\echo Use "ALTER EXTENSION pmaccel_cube UPDATE" to load this file. \quit

-- No object changes.  The three extensions carry the same version number.
