# shellcheck shell=bash
need util-linux util-linux have setpriv
