"""TFLite Metadata, which tells MediaPipe Tasks and Android Studio how to use a model."""
