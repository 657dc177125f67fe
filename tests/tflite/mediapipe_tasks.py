"""Runs MediaPipe Tasks, in its own environment: jobs as JSON on stdin, their results as JSON on stdout."""

import json
import sys

import mediapipe as mp
import numpy as np
from mediapipe.tasks.python import BaseOptions, audio, vision
from mediapipe.tasks.python.components.containers import AudioData


def best(result):
    category = result.classifications[0].categories[0]
    return category.category_name, category.score


def image_classifier(model, images):
    with vision.ImageClassifier.create_from_model_path(model) as task:
        return [best(task.classify(image)) for image in images]


def image_embedder(model, images):
    with vision.ImageEmbedder.create_from_model_path(model) as task:
        return [task.embed(image).embeddings[0].embedding.tolist() for image in images]


def image_segmenter(model, images):
    options = vision.ImageSegmenterOptions(BaseOptions(model), output_category_mask=True)
    with vision.ImageSegmenter.create_from_options(options) as task:
        result = task.segment(next(images))
        row = result.category_mask.numpy_view()[0].ravel()
        corner = [float(mask.numpy_view().flat[0]) for mask in result.confidence_masks]
        return [task.labels[row[0]], task.labels[row[-1]]], corner


def object_detector(model, images):
    with vision.ObjectDetector.create_from_model_path(model) as task:
        found = task.detect(next(images)).detections
        return [(each.categories[0].category_name, vars(each.bounding_box)) for each in found]


def audio_classifier(model, clips):
    with audio.AudioClassifier.create_from_model_path(model) as task:
        data = (AudioData.create_from_array(clip["wave"], int(clip["rate"])) for clip in clips)
        return [best(task.classify(each)[0]) for each in data]


def run(task, model, files):
    read = np.load if task == "audio_classifier" else mp.Image.create_from_file
    try:
        return globals()[task](model, map(read, files))
    except (RuntimeError, ValueError) as error:
        return f"refused: {error}"


if __name__ == "__main__":
    print(json.dumps({name: run(*job) for name, job in json.load(sys.stdin).items()}))
