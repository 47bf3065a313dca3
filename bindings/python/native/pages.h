/* Advice to the operating system about large outputs. Fresh memory in small pages takes longer to
 * page in than to fill. Neither function does anything for a small tensor, or one with gaps. */
#pragma once

#include "view.h"

/* NumPy asks for huge pages for its own arrays, and PyTorch does not. */
void ask_for_huge_pages(const dioid_tensor *t);

/* Only for a new result, which is about to be written whole. Its ends lie outside any huge page,
 * and small pages come quicker in one request than a fault at a time. */
void page_in_ends(const dioid_tensor *t);
