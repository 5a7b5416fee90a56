# SOON has no boxes, so its objects are detected. `vlnlab data label-soon` then names each episode's target.
encoder: google/vit-base-patch16-224
views: false
segmenter: {model: facebook/mask2former-swin-large-ade-panoptic}
