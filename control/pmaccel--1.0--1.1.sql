\echo Use "ALTER EXTENSION pmaccel UPDATE" to load this file. \quit
