"""Which class `AutoTokenizer` chooses for a folder, from the class that it names and the type of its model."""

from __future__ import annotations

from fastbpe._formats.folder.classes import CLASSES, TokenizerClass

# For each class, the values of `model_type` in config.json that stand for it.
_TYPES = {
    "Albert": "albert yoso",
    "Bart": "florence2",
    "Barthez": "barthez",
    "Bartpho": "bartpho",
    "Bert": """
        align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git grounding-dino layoutlm
        megatron-bert mm-grounding-dino nezha nomic_bert qdqbert realm retribert squeezebert tvp vilt visual_bert
    """,
    "BertGeneration": "bert-generation",
    "BertJapanese": "bert-japanese",
    "Bertweet": "bertweet",
    "BigBird": "big_bird",
    "BioGpt": "biogpt",
    "Blenderbot": "blenderbot",
    "BlenderbotSmall": "blenderbot-small",
    "ByT5": "byt5",
    "CLIP": "aimv2 clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip",
    "CTRL": "ctrl",
    "Camembert": "camembert",
    "Canine": "canine",
    "Clvp": "clvp",
    "CodeLlama": "code_llama",
    "Cohere": "aya_vision cohere cohere2",
    "Cpm": "cpm",
    "CpmAnt": "cpmant",
    "DPRQuestionEncoder": "dpr",
    "Deberta": "deberta",
    "DebertaV2": "deberta-v2",
    "Dia": "dia",
    "Ergo": "ergo",
    "Esm": "esm",
    "FNet": "fnet",
    "FSMT": "fsmt",
    "Flaubert": "flaubert",
    "Funnel": "funnel",
    "GPT2": """
        blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip instructblipvideo jais2 opt phi
        starcoder2
    """,
    "GPTNeoX": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
    "GPTNeoXJapanese": "gpt_neox_japanese",
    "GPTSw3": "gpt-sw3",
    "Gemma": """
        diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma shieldgemma2 t5gemma zaya
    """,
    "Herbert": "herbert",
    "LED": "led",
    "Lasr": "lasr_ctc lasr_encoder",
    "LayoutLMv2": "layoutlmv2",
    "LayoutLMv3": "layoutlmv3",
    "LayoutXLM": "layoutxlm",
    "Llama": "idefics idefics2",
    "Luke": "luke",
    "Lxmert": "lxmert",
    "M2M100": "m2m_100",
    "MBart": "mbart",
    "MBart50": "mbart50",
    "MPNet": "mpnet",
    "Marian": "marian",
    "Mgpstr": "mgp-str",
    "MobileBert": "mobilebert",
    "Mvp": "mvp",
    "MyT5": "myt5",
    "Nllb": "nllb nllb-moe",
    "Nougat": "nougat pp_formulanet",
    "PLBart": "plbart",
    "Pegasus": "pegasus",
    "Perceiver": "perceiver",
    "Phobert": "phobert",
    "ProphetNet": "prophetnet",
    "Qwen2": """
        audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl lighton_ocr llava_onevision1_5
        moss_transcribe_diarize ovis2 qianfan_ocr qwen2 qwen2_5_omni qwen2_5_vl qwen2_audio qwen2_moe qwen2_vl qwen3
        qwen3_asr qwen3_moe qwen3_next qwen3_omni_moe qwen3_vl qwen3_vl_moe vibevoice
    """,
    "Qwen3_5": """
        qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe qwen4_moe_text qwen4_text
    """,
    "Rag": "rag",
    "Reformer": "reformer",
    "RemBert": "rembert",
    "RoCBert": "roc_bert",
    "RoFormer": "roformer",
    "Roberta": "bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta roberta-prelayernorm",
    "SeamlessM4T": "seamless_m4t seamless_m4t_v2",
    "Siglip": "siglip",
    "Siglip2": "siglip2",
    "Speech2Text": "speech_to_text",
    "SpeechT5": "speecht5",
    "Splinter": "splinter",
    "T5": "mt5 musicgen musicgen_melody switch_transformers t5",
    "Tapas": "tapas",
    "Tipsv2": "tipsv2",
    "TokenizersBackend": """
        EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe flex_olmo fuyu glm
        glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2 gpt_bigcode gradium_phonon_tts granite
        granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3
        iquestcoder jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr minicpmv
        minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 mistral_large4 mixtral modernbert
        modernbert-decoder molmo molmo2 nemo_speechlm nemotron nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr
        opencua openvla paddleocr_vl pegasus_x persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm
        stablelm step3_vl umt5 vipllava voxtral voxtral_realtime xlm-roberta-xl
    """,
    "Udop": "udop",
    "VideoPrism": "videoprism",
    "Vits": "vits",
    "Wav2Vec2CTC": "data2vec-audio hubert unispeech unispeech-sat wav2vec2 wav2vec2-bert wav2vec2-conformer",
    "Wav2Vec2PhonemeCTC": "wav2vec2_phoneme",
    "Whisper": "whisper",
    "XGLM": "xglm",
    "XLM": "xlm",
    "XLMRoberta": "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
    "XLNet": "xlnet",
}
CLASS_OF_TYPE = {model_type: CLASSES[name] for name, types in _TYPES.items() for model_type in types.split()}
# Folders of these types often name the wrong class, so the type decides.
_TYPES_THAT_DECIDE = (
    "hyperclovax_vision_v2", "qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen4_exp", "siglip2",
)  # fmt: skip


def _overruled(named: TokenizerClass) -> TokenizerClass:
    """The class still says how to read a bare vocabulary and the settings, as it does in transformers 4."""
    return named._replace(padding_side="right", is_overruled=True, is_refused=False)


def choose_class(name: str, model_type: str, *, has_own_code: bool, is_byte_level: bool) -> TokenizerClass:
    """Returns the class for a folder. `name` and `model_type` are empty if the folder does not give them."""
    of_type = CLASS_OF_TYPE.get(model_type)
    if not name:
        return of_type if of_type and not of_type.is_generic else TokenizerClass(model_type)
    named = CLASSES.get(name.removesuffix("Fast").removesuffix("Tokenizer"), TokenizerClass(name))
    if has_own_code:
        return named
    if of_type and model_type in _TYPES_THAT_DECIDE:
        return of_type._replace(markers_by_setting=named.markers_by_setting)
    if (of_type and of_type.is_generic) or (named is CLASSES["Llama"] and is_byte_level):
        return _overruled(named)
    return named
