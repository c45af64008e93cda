#pragma once

#include "client/original.h"
