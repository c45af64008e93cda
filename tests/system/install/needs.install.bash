# shellcheck shell=bash
need git git have git
need man-db man-db have manpath
need environment-modules environment-modules have modulecmd
