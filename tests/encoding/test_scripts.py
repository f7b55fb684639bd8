"""Text in any script."""

import numpy as np
import pandas as pd
import pytest
from tables import QUICK, fit

from pacda.model.explain import explain

# Words for one class, for the other, and for neither.
LANGUAGES = {
    "Chinese": ("满意 喜欢 推荐", "失望 退货 垃圾", "东西 快递 手机 包装 客服 质量 今天 收到"),
    "Japanese": ("うれしい 最高 おすすめ", "ひどい 残念 こわれた", "商品 配送 これは 今日 とても でした 届いた 電話"),
    "Thai": ("ดีมาก ชอบ ประทับใจ", "แย่ ผิดหวัง เสีย", "สินค้า ส่ง วันนี้ ร้าน กล่อง ราคา ได้รับ โทรศัพท์"),
    "Hindi": ("किला मिला दिल", "काला माला दाल", "सामान आज यह बहुत दुकान फोन है था"),
    "Arabic": ("ممتاز رائع جميل", "سيء رديء مكسور", "المنتج اليوم هذا جدا المتجر وصل كان السعر"),
    "Russian": ("отлично ХОРОШО нравится", "плохо ужасно сломан", "товар сегодня это очень магазин был цена пришёл"),
    "emoji": ("😀 👍 🎉", "😡 👎 💔", "📦 📱 🚚 🏠 💰 📅 🛒 ☎"),
    "English": ("lovely perfect splendid", "broken terrible useless", "parcel phone today very shop price came this"),
}


def reviews(language, seed):
    random, label = np.random.default_rng(seed), np.arange(120) % 2
    *moods, neutral = map(str.split, LANGUAGES[language])
    space = "" if language in ("Chinese", "Japanese", "Thai") else " "
    words = [random.permutation([random.choice(moods[k]), *random.choice(neutral, 5)]) for k in label]
    return pd.DataFrame({"text": list(map(space.join, words)), "label": label})


@pytest.mark.parametrize("language", LANGUAGES)
def test_characters_are_added_only_where_words_do_not_serve(language):
    model = fit(reviews(language, 0), reviews(language, 1), text="text", **QUICK)
    assert model.score(reviews(language, 2)) > 0.95
    assert ("characters" in model.report_) == (language in ("Chinese", "Japanese", "Thai", "emoji"))


def test_characters_bridge_related_languages():
    target = reviews("English", 1).assign(text=lambda frame: frame.text.str.replace(" ", "na ") + "na")
    assert fit(reviews("English", 0), target, text="text", **QUICK).score(target) > 0.95


@pytest.mark.parametrize("language", ["Chinese", "Thai", "emoji", "Hindi"])
def test_the_first_reason_is_in_the_word_that_decides(language):
    model, rows = fit(reviews(language, 0), reviews(language, 1), text="text", **QUICK), reviews(language, 2)
    reasons = explain(model, model.table(rows), rows.label.to_numpy(), 1)
    words, moods = (
        (found[0][0].removeprefix("text: ") for found in reasons),
        map(LANGUAGES[language].__getitem__, rows.label),
    )
    # Without spaces, a reason may be only a part of the word.
    hits = [
        any(word[k : k + 2] in mood for k in range(len(word) - 1 or 1)) for word, mood in zip(words, moods, strict=True)
    ]
    assert np.mean(hits) > 0.85


def test_unnamed_text_without_spaces_is_pointed_to():
    with pytest.raises(ValueError, match="free text, which is used only if named with --text"):
        fit(reviews("Chinese", 0), reviews("Chinese", 1))
