"""Models from Hugging Face in; models for CTranslate2 and Transformers out."""
