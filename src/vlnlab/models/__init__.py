"""The backbone contract, HAMT and DUET."""
