# The control for r2r-lite: trained and evaluated with every view feature set to zero.
extends: r2r-lite
data: {control: zero_features}
