"""TFLite: the delegate, whole models, and a checker for any delegate."""
