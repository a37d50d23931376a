"""A decoder made of ordinary Keras layers. It does not import tfcaption."""

import keras
from keras import layers


@keras.saving.register_keras_serializable("tests")
class GRUDecoder(keras.Layer):
    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(**kwargs)
        self.image_projection = keras.Sequential(
            [layers.Dense(32), layers.BatchNormalization(momentum=0.5), layers.Dropout(0.1)]
        )
        self.embedding = layers.Embedding(vocabulary_size, 16)
        self.gru = layers.GRU(32, return_sequences=True)
        self.classifier = layers.Dense(vocabulary_size)

    def call(self, inputs, training=False):
        state = self.image_projection(inputs["pooled"], training=training)
        return self.classifier(self.gru(self.embedding(inputs["token_ids"]), initial_state=state))
