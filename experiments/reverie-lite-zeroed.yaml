# The control for reverie-lite: view and object features are zero. Objects keep their boxes and directions.
extends: reverie-lite
data: {control: zero_features}
