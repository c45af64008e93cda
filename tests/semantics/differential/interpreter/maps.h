/* The program's maps, which have registers of their own and outlive their descriptors. */
#pragma once

void maps_drop(void);
