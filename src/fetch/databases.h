#pragma once

#include "fetch/sqlite_lmdb.h"
