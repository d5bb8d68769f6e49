#pragma once

#include <AMReX_Box.H>

template <class Visit>
void for_each_cell(const amrex::Box& box, const Visit& visit) {
  for (amrex::IntVect cell = box.smallEnd(); cell <= box.bigEnd(); box.next(cell)) visit(cell);
}
