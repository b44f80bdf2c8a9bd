"""The tracker that follows goal embeddings by rendering candidate motions."""
