"""Damage, hostile input, load and scale. CKPTFS_LONG=1 runs the long forms."""
