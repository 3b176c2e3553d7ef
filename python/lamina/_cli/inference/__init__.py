"""Running a trained model on images. Validation, `lamina eval` and `lamina predict` share it.

Start with predictor.py, which says what they ask of a kind of model.
"""
